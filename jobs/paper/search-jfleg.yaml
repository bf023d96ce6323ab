# JFLEG, with the model of train-gec.yaml.
output: ../../runs/paper-jfleg
setups:
  gec-jfleg:
    model: ../../runs/models/gec
    source: ../../data/jfleg/test.src
    references:
      - ../../data/jfleg/test.ref0
      - ../../data/jfleg/test.ref1
      - ../../data/jfleg/test.ref2
      - ../../data/jfleg/test.ref3
    metric: gleu
    retokenize: true
search:
  beams: [1, 2, 4, 10, 20, 50, 100, 200, 500, 1000]
  exact: [1, 10, 100]
  budget: 1000000
