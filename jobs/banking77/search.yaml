# Constrained greedy search against the proven likeliest label. `make banking77` writes the texts first.
output: ../../runs/banking77
setups:
  with-options:
    model: google/flan-t5-base
    source: ../../runs/banking77-texts/with-options.txt
    references: ../../runs/banking77-texts/intents.txt
    probability: true
    tolerance: 0.0001
  without-options:
    model: google/flan-t5-small
    prompt: "Write a short title for this bank customer's question: "
    source: ../../runs/banking77-texts/questions.txt
    references: ../../runs/banking77-texts/intents.txt
search:
  sample: 60
  choices: ../../runs/banking77-texts/labels.txt
  max_length: 32
  beams: [1]
  exact: [1]
