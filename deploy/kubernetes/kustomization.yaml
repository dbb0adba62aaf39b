# For a Kafka and a Postgres of your own. It refers to two Secrets that you make: see
# docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sendtrail

images:
  - name: sendtrail
    newName: registry.example.com/sendtrail
    newTag: 0.1.0

# Its name gets a hash, so a changed setting replaces the pods.
configMapGenerator:
  - name: sendtrail
    envs: [settings.env]

resources:
  - namespace.yaml
  - init.yaml
  - gateway.yaml
  - archiver.yaml
  - router.yaml
  - gap-monitor.yaml
  - reconciler.yaml
  - sender.yaml
  - pusher.yaml
  - console.yaml

# Applied in this order, each over what is there.
patches:
  - { path: patches/pod.yaml, target: { kind: Deployment|Job } }
  - { path: patches/deployment.yaml, target: { kind: Deployment } }
  - { path: patches/gateway-probes.yaml, target: { kind: Deployment, name: sendtrail-gateway } }
