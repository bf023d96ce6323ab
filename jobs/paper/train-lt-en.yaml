# The paper's Transformer on WMT19 Lithuanian to English. docs/studies/data.md says where to get the training text.
output: ../../runs/models/lt-en
preset: paper
source: ../../data/wmt19-train/lt-en.lt
target: ../../data/wmt19-train/lt-en.en
dev_source: sacrebleu:wmt19/dev/lt-en
dev_target: sacrebleu:wmt19/dev/lt-en
languages: [lt, en]
