"""Minimum Bayes risk decoding over an exact n-best list. Run: python examples/mbr.py"""

import math

from sacrebleu import sentence_chrf

import distsearch


def least_risky(hypotheses):
    """The hypothesis with the highest expected chrF, where each of the list is the reference with its probability."""
    weights = [math.exp(hypothesis.logprob - hypotheses[0].logprob) for hypothesis in hypotheses]

    def expected_utility(candidate):
        pairs = zip(weights, hypotheses, strict=True)
        return sum(weight * sentence_chrf(candidate.text, [other.text]).score for weight, other in pairs)

    return max(hypotheses, key=expected_utility)


def main():
    searcher = distsearch.load_model("google-t5/t5-small", prompt="translate English to German: ")
    for result in searcher.search(["I am tired.", "See you tomorrow."], exact=20, budget=10_000):
        best = result.exact[20]
        print(f"{result.source} ({best.status}, mass {best.mass:.2f})")
        print("  mode:", best.hypotheses[0].text)
        print("  MBR: ", least_risky(best.hypotheses).text)


if __name__ == "__main__":
    main()
