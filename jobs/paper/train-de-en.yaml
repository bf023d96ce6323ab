# The paper's Transformer on WMT19 German to English. docs/studies/data.md says where to get the training text.
output: ../../runs/models/de-en
preset: paper
source: ../../data/wmt19-train/de-en.de
target: ../../data/wmt19-train/de-en.en
dev_source: sacrebleu:wmt18/de-en
dev_target: sacrebleu:wmt18/de-en
languages: [de, en]
