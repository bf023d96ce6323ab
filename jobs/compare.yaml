# The two systems of docs/walkthrough.md, on the demo's 36 model-written sentences.
output: ../runs/compare
systems:
  t5: {model: google-t5/t5-small, prompt: "translate English to German: "}
  flan: {model: google/flan-t5-small, prompt: "translate English to German: "}
test_sets:
  demo:
    source: demo/source.en
    references: [demo/reference-1.de, demo/reference-2.de]
search:
  beams: [1, 4]
  exact: [1]
  budget: 1000
