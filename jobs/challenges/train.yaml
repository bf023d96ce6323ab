# A small English-to-German model on Multi30k's captions. `make challenges` trains it on six fractions of them.
output: ../../runs/models/multi30k-1
preset: small
vocabulary: 4000
source: ../../data/multi30k/train.en
target: ../../data/multi30k/train.de
dev_source: ../../data/multi30k/val.en
dev_target: ../../data/multi30k/val.de
steps: 2250
check_every: 150
patience: 2
