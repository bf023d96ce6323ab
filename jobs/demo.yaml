# A first run: t5-small on 36 short English sentences. The sentences and their German references are model-written.
output: ../runs/demo
setups:
  en-de:
    model: google-t5/t5-small
    prompt: "translate English to German: "
    source: demo/source.en
    references: [demo/reference-1.de, demo/reference-2.de]
search:
  beams: [1, 2, 4, 10, 20]
  exact: [1, 10]
  reference_logprobs: true
  budget: 3000
