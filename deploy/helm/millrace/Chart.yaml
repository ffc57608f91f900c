apiVersion: v2
name: millrace
description: A catalog and workers that keep SQL views and search indexes exact and fresh
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
