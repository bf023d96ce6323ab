apiVersion: 1
datasources:
  - name: distsearch
    uid: distsearch
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 10s  # the scrape interval
