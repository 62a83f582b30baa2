# Who did what, for --audit-policy-file. It has reads and refusals too, which `pintle changes` lacks,
# and the content of changes to access. It never has a Secret, a ConfigMap or a token.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*, /version, /metrics*]
  - level: None
    verbs: [get, update]
    resources:
      - {group: coordination.k8s.io, resources: [leases]}
  - level: None
    verbs: [create, update, patch]
    resources:
      - {group: "", resources: [events]}
      - {group: events.k8s.io, resources: [events]}
  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: rbac.authorization.k8s.io
      - group: admissionregistration.k8s.io
      - group: apiregistration.k8s.io
  - level: Metadata
