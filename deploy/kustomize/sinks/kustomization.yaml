# Add this to the `components` of a kustomization that has sinks. They then follow generated names, and `images`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations: [names.yaml, images.yaml]
