"""Search a model of your own: here an untrained character-level GRU. Run: python examples/custom_model.py"""

import torch

import distsearch

LETTERS = "abcd"


class Speller(torch.nn.Module):
    """Token 0 ends an output, and also starts the decoder. Tokens 1 to 4 are the letters."""

    stop_ids = (0,)

    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(1 + len(LETTERS), 16)
        self.gru = torch.nn.GRU(16, 16, batch_first=True)
        self.head = torch.nn.Linear(16, 1 + len(LETTERS))

    def tokenize(self, text):
        return [1 + LETTERS.index(letter) for letter in text]

    def detokenize(self, token_ids):
        return "".join(LETTERS[token - 1] for token in token_ids)

    def next_logits(self, sources, prefixes):
        pairs = zip(sources, prefixes, strict=True)
        sequences = [self.embedding(torch.tensor([*source, 0, *prefix])) for source, prefix in pairs]
        _, last = self.gru(torch.nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False))
        return 4 * self.head(last[0])


def main():
    torch.manual_seed(0)
    searcher = distsearch.wrap_model(Speller(), min_length=3, max_length=8)
    (result,) = searcher.search(["abba"], exact=5)
    print(result.exact[5].status)
    for hypothesis in result.exact[5].hypotheses:
        print(f"{hypothesis.logprob:8.4f} {hypothesis.text}")


if __name__ == "__main__":
    main()
