# newstest2019, with the model of train-en-de.yaml.
output: ../../runs/paper-en-de
setups:
  mt-ende:
    model: ../../runs/models/en-de
    source: sacrebleu:wmt19/en-de
    references: [sacrebleu:wmt19/en-de, sacrebleu:wmt19/google/ar/en-de]
    score_references: sacrebleu:wmt19/en-de
search:
  beams: [1, 2, 4, 10, 20, 50, 100, 200, 500, 1000]
  exact: [1, 10, 100]
  budget: 1000000
