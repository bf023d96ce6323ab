# The paper's Transformer on WMT19 Finnish to English. docs/studies/data.md says where to get the training text.
output: ../../runs/models/fi-en
preset: paper
source: ../../data/wmt19-train/fi-en.fi
target: ../../data/wmt19-train/fi-en.en
dev_source: sacrebleu:wmt18/fi-en
dev_target: sacrebleu:wmt18/fi-en
languages: [fi, en]
