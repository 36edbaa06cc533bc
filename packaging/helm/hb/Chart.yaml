apiVersion: v2
name: hb
description: hb's gateway, and what its runs need of a cluster
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
