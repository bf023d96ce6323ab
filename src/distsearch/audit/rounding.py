"""How far rounding may move an honest logprob. That differs a hundredfold between models, so it is measured."""

from torch import Tensor

from distsearch.audit.plain import Ids
from distsearch.records import SEARCH_ERROR_TOLERANCE

FLOAT32_SHARE = 2e-6  # of the logits' size
# By a run's dtype: the dtype that is compared with float32, and how many times their typical difference is allowed.
# tf32 needs a GPU, and rounds eight times as finely as bfloat16.
MEASURED_IN = {"bfloat16": ("bfloat16", 6.0), "float16": ("float16", 6.0), "tf32": ("bfloat16", 1.0)}
_LIKELIEST = 8


def tolerance(output: Ids, logits: Tensor, dtype: str, rough_logits: Tensor | None) -> float:
    """`logits` are the output's steps in float32, and `rough_logits` the same in the dtype of `MEASURED_IN`."""
    size = logits.nan_to_num(neginf=0).abs().amax(1).norm()
    allowed = SEARCH_ERROR_TOLERANCE + FLOAT32_SHARE * float(size)
    if rough_logits is None:
        return allowed
    # One token's difference may be small by chance, so those of its likeliest rivals count too.
    tokens = logits.topk(min(_LIKELIEST, logits.shape[1])).indices
    tokens[:, -1] = tokens.new_tensor(output)
    differences = (rough_logits.log_softmax(1) - logits.log_softmax(1)).gather(1, tokens).nan_to_num(0, 0, 0)
    return allowed + MEASURED_IN[dtype][1] * float(differences.square().mean(1).sum().sqrt())
