apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: berth-ca, namespace: 'berth-system' }
spec:
  isCA: true
  commonName: berth-ca
  secretName: berth-ca
  duration: 87600h
  issuerRef: { name: berth-root }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: berth, namespace: 'berth-system' }
spec:
  secretName: berth-tls
  dnsNames: [berth.berth-system.svc]
  issuerRef: { 'name': 'berth' }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: berth-root, namespace: 'berth-system' }
spec: { selfSigned: {} }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: berth, namespace: 'berth-system' }
spec: { ca: { secretName: berth-ca } }
