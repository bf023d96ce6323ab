# newstest2019, with the model of train-lt-en.yaml.
output: ../../runs/paper-lt-en
setups:
  mt-lten:
    model: ../../runs/models/lt-en
    source: sacrebleu:wmt19/lt-en
search:
  beams: [1, 2, 4, 10, 20, 50, 100, 200, 500, 1000]
  exact: [1, 10, 100]
  budget: 1000000
