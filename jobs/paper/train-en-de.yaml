# The paper's Transformer on WMT19 English to German. docs/studies/data.md says where to get the training text.
output: ../../runs/models/en-de
preset: paper
source: ../../data/wmt19-train/de-en.en
target: ../../data/wmt19-train/de-en.de
dev_source: sacrebleu:wmt18/en-de
dev_target: sacrebleu:wmt18/en-de
languages: [en, de]
