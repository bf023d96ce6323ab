# The study of docs/studies/challenges.md, English to German. `make challenges` first trains the models of train.yaml.
output: ../../runs/challenges
systems:
  captions:
    model: ../../runs/models/multi30k-1
  t5-small:
    model: google-t5/t5-small
    prompt: "translate English to German: "
test_sets:
  multi30k:
    source: ../../data/multi30k/test2016.en
    references: ../../data/multi30k/test2016.de
  news:
    source: ../../data/wmt19/en-de.src
    references: ../../data/wmt19/en-de.ref
    sample: 1000
  it:
    source: ../../data/domains/it.en
    references: ../../data/domains/it.de
    sample: 150
  law:
    source: ../../data/domains/law.en
    references: ../../data/domains/law.de
    sample: 150
  medical:
    source: ../../data/domains/medical.en
    references: ../../data/domains/medical.de
    sample: 150
  koran:
    source: ../../data/domains/koran.en
    references: ../../data/domains/koran.de
    sample: 150
setups:
  MSRA.MADL@news:
    hypotheses: ../../data/wmt19/en-de.msra-madl.hyp
    <<: &words
      train_source: ../../data/multi30k/train.en
      train_target: ../../data/multi30k/train.de

  # Rare words and attention. Only the small model was trained on this text; for the others it just ranks the words.
  captions@multi30k:
    <<: [*words, &proofs {exact: 1, budget: 1000}, &wide {beams: [1, 2, 4, 10, 20, 50]}]
    attention: true
  t5-small@multi30k:
    <<: [*words, *wide, &few {sample: 150}]
    attention: true
  t5-small@news:
    <<: *words
    attention: true

  # Beam size.
  captions, normalised@multi30k: {<<: *wide, model: ../../runs/models/multi30k-1, length_penalty: 1}
  t5-small, normalised@multi30k:
    <<: [*wide, *few]
    model: google-t5/t5-small
    prompt: "translate English to German: "
    length_penalty: 1

  # The learning curve.
  captions 1/2@multi30k: {<<: *proofs, model: ../../runs/models/multi30k-2}
  captions 1/4@multi30k: {<<: *proofs, model: ../../runs/models/multi30k-4}
  captions 1/8@multi30k: {<<: *proofs, model: ../../runs/models/multi30k-8}
  captions 1/16@multi30k: {<<: *proofs, model: ../../runs/models/multi30k-16}
  captions 1/32@multi30k: {<<: *proofs, model: ../../runs/models/multi30k-32}
search:
  beams: 4
  max_length_ratio: 2
