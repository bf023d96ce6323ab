# CoNLL-2014, with the model of train-gec.yaml.
output: ../../runs/paper-conll14
setups:
  gec-conll14:
    model: ../../runs/models/gec
    source: ../../data/conll14/test.src
    references:
      - ../../data/conll14/test.ref0
      - ../../data/conll14/test.ref1
      - ../../data/conll14/test.ref2
      - ../../data/conll14/test.ref3
      - ../../data/conll14/test.ref4
      - ../../data/conll14/test.ref5
      - ../../data/conll14/test.ref6
      - ../../data/conll14/test.ref7
      - ../../data/conll14/test.ref8
      - ../../data/conll14/test.ref9
    score_references: ../../data/conll14/official.m2
    metric: m2
    retokenize: true
search:
  beams: [1, 2, 4, 10, 20, 50, 100, 200, 500, 1000]
  exact: [1, 10, 100]
  budget: 1000000
