# Translation beside grammar correction, with one architecture.
# `make replicate` first trains the model of train.yaml.
output: ../../runs/replication
setups:
  mt-ende:
    model: google-t5/t5-small
    prompt: "translate English to German: "
    source: ../../data/wmt19/en-de.src
    references: [../../data/wmt19/en-de.ref, ../../data/wmt19/en-de.ar.ref]
    score_references: ../../data/wmt19/en-de.ref
  gec-conll14:
    model: ../../runs/models/t5-small-gec
    prompt: "grammar: "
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
  gec-jfleg:
    model: ../../runs/models/t5-small-gec
    prompt: "grammar: "
    source: ../../data/jfleg/test.src
    references:
      - ../../data/jfleg/test.ref0
      - ../../data/jfleg/test.ref1
      - ../../data/jfleg/test.ref2
      - ../../data/jfleg/test.ref3
    metric: gleu
search:
  sample: 200
  beams: [1, 2, 4, 10, 20, 50, 100]
  exact: [1, 10]
  budget: 10000
