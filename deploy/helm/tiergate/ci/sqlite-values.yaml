image: {repository: registry.example.com/tiergate, tag: v1.0.0}
secretName: tiergate
replicas: 1
sqlite: {enabled: true, storageClassName: block}
