# What an object of each resource needs to be valid, beyond its name. Resources that are not here need nothing.
apiservices: {metadata: {name: v1.sample.example.com}, spec: {group: sample.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1}}
certificatesigningrequests: {spec: {signerName: example.com/signer, usages: [client auth]}}
clusterrolebindings: &binding {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
clusterroles: &role {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
configmaps: {data: {a: b}}
controllerrevisions: {revision: 1, data: {a: b}}
cronjobs:
  spec:
    schedule: "0 0 1 1 *"
    jobTemplate: &job {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: b}]}}}}
csinodes: {spec: {drivers: [{name: a.example.com, nodeID: b}]}}
csistoragecapacities: {storageClassName: a, capacity: 1Gi}
customresourcedefinitions:
  metadata: {name: widgets.example.com}
  spec:
    group: example.com
    scope: Cluster
    names: {plural: widgets, kind: Widget}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
daemonsets: &workload
  spec:
    selector: {matchLabels: {a: b}}
    template: &pod {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: b}]}}
deployments: *workload
deviceclasses: {spec: {selectors: [{cel: {expression: device.driver == "a.example.com"}}]}}
endpointslices: {addressType: IPv4, endpoints: [{addresses: [10.1.0.1]}]}
events: {involvedObject: {kind: Pod, namespace: default, name: a}, reason: Tried}
flowschemas: {spec: {priorityLevelConfiguration: {name: global-default}}}
horizontalpodautoscalers: {spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
ingressclasses: {spec: {controller: example.com/a}}
ingresses: {spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
ipaddresses: {metadata: {name: 10.200.0.1}, spec: {parentRef: {group: example.com, resource: widgets, name: a}}}
jobs: *job
mutatingadmissionpolicies:
  spec:
    matchConstraints: &nothing {resourceRules: [{apiGroups: [none.example.com], apiVersions: [v1], resources: [a], operations: [CREATE]}]}
    reinvocationPolicy: Never
    mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/a'}]"}}]
mutatingadmissionpolicybindings: {spec: {policyName: sample}}
persistentvolumeclaims: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
persistentvolumes: {spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}}
poddisruptionbudgets: {spec: {minAvailable: 1}}
pods: *pod
podtemplates: {template: *pod}
priorityclasses: {value: 1}
prioritylevelconfigurations: {spec: {type: Limited, limited: {limitResponse: {type: Reject}}}}
replicasets: *workload
replicationcontrollers: {spec: {template: *pod}}
resourceclaims: &claim {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: b, count: 2}}]}}}
resourceclaimtemplates: {spec: *claim}
resourceslices: {spec: {driver: a.example.com, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}, devices: [{name: a, attributes: {b: {int: 1}}}]}}
rolebindings: *binding
roles: *role
runtimeclasses: {handler: a}
secrets: {data: {a: Yg==}}
servicecidrs: {spec: {cidrs: [10.201.0.0/24]}}
services: {spec: {ports: [{port: 80}]}}
statefulsets: *workload
storageclasses: {provisioner: example.com/a}
validatingadmissionpolicies: {spec: {matchConstraints: *nothing, validations: [{expression: "true"}]}}
validatingadmissionpolicybindings: {spec: {policyName: sample, validationActions: [Deny]}}
volumeattachments: {spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}}
volumeattributesclasses: {driverName: a.example.com, parameters: {a: b}}
widgets: {apiVersion: example.com/v1, kind: Widget}
