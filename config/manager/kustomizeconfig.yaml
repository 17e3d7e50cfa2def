# Lets an overlay's `images` also rewrite AGENT_IMAGE, the image that runner pods copy the agent from.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
