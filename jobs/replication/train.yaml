# t5-small, fine-tuned for grammar correction on the pairs that make_pairs.py writes.
output: ../../runs/models/t5-small-gec
from: google-t5/t5-small
prompt: "grammar: "
source: ../../runs/gec-pairs/train.src
target: ../../runs/gec-pairs/train.tgt
dev_source: ../../runs/gec-pairs/dev.src
dev_target: ../../runs/gec-pairs/dev.tgt
max_length: 72
steps: 600
learning_rate: 0.001
check_every: 200
