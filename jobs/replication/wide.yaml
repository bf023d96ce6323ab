# Wider searches, on the 50 sentences with the fewest words in each of search.yaml's samples.
output: ../../runs/replication-wide
setups:
  mt-ende:
    lines: >-
      44, 46, 76, 87, 99, 192, 237, 271, 272, 279, 308, 320, 346, 392, 554, 606, 622, 635, 724, 864, 911, 913, 1044,
      1045, 1052, 1107, 1137, 1189, 1227, 1327, 1403, 1433, 1437, 1478, 1487, 1488, 1523, 1571, 1625, 1731, 1762,
      1786, 1795, 1797, 1805, 1806, 1840, 1862, 1885, 1941
    model: google-t5/t5-small
    prompt: "translate English to German: "
    source: ../../data/wmt19/en-de.src
    references: [../../data/wmt19/en-de.ref, ../../data/wmt19/en-de.ar.ref]
    score_references: ../../data/wmt19/en-de.ref
  gec-conll14:
    lines: >-
      25, 36, 74, 87, 101, 175, 179, 192, 292, 302, 306, 308, 411, 427, 446, 473, 510, 542, 560, 576, 586, 608, 627,
      635, 656, 669, 740, 802, 814, 815, 820, 855, 861, 884, 901, 988, 1023, 1056, 1075, 1081, 1092, 1119, 1124,
      1159, 1202, 1221, 1227, 1234, 1303, 1310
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
    lines: >-
      7, 15, 57, 72, 74, 99, 112, 165, 174, 187, 199, 209, 250, 272, 288, 292, 296, 320, 323, 351, 354, 366, 402,
      411, 418, 436, 439, 446, 454, 473, 501, 515, 529, 550, 554, 565, 580, 586, 604, 606, 608, 623, 630, 644, 679,
      691, 695, 721, 724, 740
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
  beams: [1, 2, 4, 10, 20, 50, 100, 500, 1000]
  exact: [1, 10, 100]
  budget: 2000
