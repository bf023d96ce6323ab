# MBR beside the beams and the mode, for docs/sampling.md. docs/studies/data.md says where the test set comes from.
output: ../runs/mbr
systems:
  plain:
    model: google-t5/t5-small
    prompt: "translate English to German: "
  epsilon:
    model: google-t5/t5-small
    prompt: "translate English to German: "
    epsilon: 0.02
    beams: [1, 4]  # epsilon changes only the draws, so one setup's beams and modes serve for both
    exact: [1]
test_sets:
  wmt19:
    source: ../data/wmt19/en-de.src
    references: [../data/wmt19/en-de.ref]
search:
  sample: 45
  budget: 1000
  draws: [8, 32]
  mbr: true
