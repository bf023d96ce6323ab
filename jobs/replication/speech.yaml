# Speech recognition, with the searches of search.yaml.
output: ../../runs/replication-speech
setups:
  speech-ljspeech:
    model: openai/whisper-tiny
    source_lang: en
    source: ../../data/ljspeech/clips.tsv#audio
    references: ../../data/ljspeech/clips.tsv#text
search:
  beams: [1, 2, 4, 10, 20, 50, 100]
  exact: [1, 10]
  budget: 10000
