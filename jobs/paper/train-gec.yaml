# The paper's Transformer for English grammar correction, in three stages. docs/studies/data.md says where to get the text.
output: ../../runs/models/gec
preset: paper
vocabulary: google-t5/t5-small
dev_source: ../../data/gec-train/ABCN.dev.gold.bea19.m2
dev_target: ../../data/gec-train/ABCN.dev.gold.bea19.m2
stages:
  - source: ../../data/gec-train/c4_200m.src
    target: ../../data/gec-train/c4_200m.tgt
  - source: ../../data/gec-train/lang8.src
    target: ../../data/gec-train/lang8.tgt
    steps: 100000
    learning_rate: 0.001
    check_every: 1000
  - source: [../../data/gec-train/fce.train.gold.bea19.m2, ../../data/gec-train/ABC.train.gold.bea19.m2]
    target: [../../data/gec-train/fce.train.gold.bea19.m2, ../../data/gec-train/ABC.train.gold.bea19.m2]
    steps: 5000
    learning_rate: 0.0003
    check_every: 100
