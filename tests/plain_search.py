"""Algorithm 1 of Stahlberg, Kulikov and Kumar (2022), one forward pass at a time through `transformers`.

It keeps the library's key/value cache, takes the best child first, and starts γ from greedy search. It is the speed
baseline, and shares no search code with distsearch, so the tests also use it as a second opinion.
"""

import heapq
import inspect
import math

import torch


class OutOfBudget(Exception):
    pass


class PlainSearch:
    def __init__(self, model, codec, source, size, budget, min_length=1):
        self.model, self.codec, self.size, self.budget, self.min_length = model, codec, size, budget, min_length
        self.context = codec.encode_source(source)
        self.states = 0
        self.proven = False
        self.best = []  # a heap of (logprob, tokens)
        self.cache = None
        self.cached = 0
        self.cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    @property
    def gamma(self):
        return self.best[0][0] if len(self.best) == self.size else -math.inf

    @torch.inference_mode()
    def run(self):
        """The list, best first."""
        if self.context.encoder_ids:
            source = torch.tensor([self.context.encoder_ids], device=self.model.device)
            self.encoded = self.model.get_encoder()(input_ids=source)
        try:
            self.greedy()
            self.visit((), 0.0)
            self.proven = True
        except OutOfBudget:
            pass
        return sorted(self.best, reverse=True)

    def greedy(self):
        prefix, logprob = (), 0.0
        while len(prefix) < self.context.max_length:
            stop, children = self.expand(prefix, logprob)
            value, token = children.max(0)
            if stop >= value:
                return
            prefix, logprob = (*prefix, int(token)), logprob + float(value)

    def visit(self, prefix, logprob):
        _, children = self.expand(prefix, logprob)
        if len(prefix) + 1 == self.context.max_length:
            return
        tokens = (children > self.gamma - logprob).nonzero()[:, 0]
        values, order = children[tokens].sort(descending=True)
        for value, token in zip(values.cpu().numpy(), tokens[order].cpu().numpy(), strict=True):
            if logprob + float(value) <= self.gamma:
                break
            self.visit((*prefix, int(token)), logprob + float(value))

    def expand(self, prefix, logprob):
        """Offer the prefix's endings. Returns the best of their token logprobs, and those of all other tokens."""
        if self.states == self.budget:
            raise OutOfBudget
        self.states += 1
        logits = self.forward(self.context.decoder_ids + prefix).float()
        if self.states == 1:
            self.hidden = (~self.codec.proposable(len(logits))).to(logits.device)
            self.hidden[self.codec.stop_ids] = True
        if self.codec.banned_ids:
            logits[self.codec.banned_ids] = -math.inf
        logprobs = logits.log_softmax(0)
        stops = logprobs[self.codec.stop_ids].tolist() if len(prefix) + 1 >= self.min_length else []
        for value, stop in zip(stops, self.codec.stop_ids, strict=False):
            tokens = (*prefix, stop)
            if logprob + value > self.gamma and all(tokens != listed for _, listed in self.best):
                push = heapq.heappush if len(self.best) < self.size else heapq.heapreplace
                push(self.best, (logprob + value, tokens))
        return max(stops, default=-math.inf), logprobs.masked_fill_(self.hidden, -math.inf)

    def forward(self, ids):
        """Depth first, the cache always starts with the new prefix's parent, so going back is cutting it short."""
        keep = min(self.cached, len(ids) - 1)
        if keep < self.cached:
            getattr(self.cache, "self_attention_cache", self.cache).crop(keep - self.cached)
        new = torch.tensor([ids[keep:]], device=self.model.device)
        inputs = {self.cache_name: self.cache, "use_cache": True}
        if self.context.encoder_ids:
            output = self.model(encoder_outputs=self.encoded, decoder_input_ids=new, **inputs)
        else:
            output = self.model(input_ids=new, **inputs)
        self.cache, self.cached = getattr(output, self.cache_name), len(ids)
        return output.logits[0, -1]
