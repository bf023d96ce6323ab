# newstest2019, with the model of train-fi-en.yaml.
output: ../../runs/paper-fi-en
setups:
  mt-fien:
    model: ../../runs/models/fi-en
    source: sacrebleu:wmt19/fi-en
search:
  beams: [1, 2, 4, 10, 20, 50, 100, 200, 500, 1000]
  exact: [1, 10, 100]
  budget: 1000000
