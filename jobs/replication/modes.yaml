# The modes of search.yaml's en-de sentences, with a budget that proves them all.
output: ../../runs/replication-modes
setups:
  mt-ende:
    model: google-t5/t5-small
    prompt: "translate English to German: "
    source: ../../data/wmt19/en-de.src
    references: ../../data/wmt19/en-de.ref
search:
  sample: 200
  beams: [4]
  exact: [1]
  budget: 100000000
