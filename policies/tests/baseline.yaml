# Cases for `govern test`. Each window gives the confusion matrix, and `expected`: the events that the scores promised.
policy: ../baseline.yaml
window: month
cases:
  - name: A healthy month passes
    reference: {tp: 500, fp: 1500, fn: 300, tn: 7700}
    windows:
      - {tp: 100, fp: 300, fn: 60, tn: 1540, expected: 155}
    expect: pass

  - name: Twice the promised events is a breach at once
    windows:
      - {tp: 200, fp: 300, fn: 120, tn: 1380, expected: 160}
    expect: {Predicted risk matches outcomes: breach}

  - name: A small excess is only watched
    windows:
      - {tp: 50, fp: 150, fn: 30, tn: 770, expected: 55}
    expect: {Predicted risk matches outcomes: watch}

  - name: The same excess for eight months is a breach
    windows:
      - {tp: 50, fp: 150, fn: 30, tn: 770, expected: 55, repeat: 8}
    expect: {Predicted risk matches outcomes: breach}

  - name: Errors that cancel out overall are found by group
    windows:
      - groups:
          region:
            north: {tp: 150, fp: 150, fn: 90, tn: 1610, expected: 100}
            south: {tp: 400, fp: 1200, fn: 240, tn: 6160, expected: 780}
    expect:
      Predicted risk matches outcomes: pass
      Predicted risk matches outcomes in every group: {north: breach, south: pass}

  - name: Outcomes that are not final are not judged
    windows:
      - {tp: 200, fp: 300, fn: 120, tn: 1380, expected: 160, final: false}
    expect: unknown
