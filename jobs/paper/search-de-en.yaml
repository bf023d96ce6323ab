# newstest2019, with the model of train-de-en.yaml.
output: ../../runs/paper-de-en
setups:
  mt-deen:
    model: ../../runs/models/de-en
    source: sacrebleu:wmt19/de-en
search:
  beams: [1, 2, 4, 10, 20, 50, 100, 200, 500, 1000]
  exact: [1, 10, 100]
  budget: 1000000
