# What gpt2 has memorised of free licences. prepare.py, in this folder, writes the passages first.
output: ../../runs/memorisation
test_sets:
  licences:
    source: ../../runs/memorisation-texts/passages.jsonl#prompt
    references: ../../runs/memorisation-texts/passages.jsonl#passage
systems:
  verbatim:
    model: openai-community/gpt2
    event: "^{reference}"
  within-5-edits:
    model: openai-community/gpt2
    event_near: 5
search:
  top_k: 40
  max_length: 64
  budget: 600
