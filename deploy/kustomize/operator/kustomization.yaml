# The CRD and the operator, for the whole cluster. Name your image with `images: [{name: s3sink, newName: ...}]`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [resources.yaml]
configurations: [worker-image.yaml]
# The workers' image moves from a flag to an annotation, where `images` can reach it.
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/metadata/annotations, value: {}}
      - {op: copy, from: /spec/template/spec/containers/0/image, path: /spec/template/metadata/annotations/s3sink.io~1worker-image}
      - {op: replace, path: /spec/template/spec/containers/0/args/0, value: --worker-image=$(WORKER_IMAGE)}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: WORKER_IMAGE
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['s3sink.io/worker-image']"}
