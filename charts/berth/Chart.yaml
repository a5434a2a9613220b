apiVersion: v2
name: berth
description: GPU quota and device locality for Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
