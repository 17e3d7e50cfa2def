# Caps the images, timeouts and resources of runs, pools and workspaces, in the namespaces that are
# labelled example.com/capped=true. Change the variables and that label to suit.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: commandrun-caps
spec:
  matchConstraints:
    resourceRules:
      # Only a pool's spec can change.
      - {apiGroups: [commandrun.dev], apiVersions: ["*"], resources: [commandruns, commandworkspaces], operations: [CREATE]}
      - {apiGroups: [commandrun.dev], apiVersions: ["*"], resources: [commandpools], operations: [CREATE, UPDATE]}
  variables:
    # Each ends in / or :, so that no longer name matches. busybox:5000/x is another registry's, and is refused.
    - {name: imagePrefixes, expression: "['registry.example.com/', 'busybox:', 'debian:']"}
    - {name: maxTimeoutSeconds, expression: "3600"}
    - {name: maxResources, expression: "{'cpu': '4', 'memory': '8Gi', 'ephemeral-storage': '20Gi'}"}
    - name: asked
      expression: "[object.spec.?resources.?limits.orValue({}), object.spec.?resources.?requests.orValue({})]"
  validations:
    # A template or workload without `image` has its own, and its owner has chosen that.
    - expression: "!has(object.spec.image) || variables.imagePrefixes.exists(prefix, object.spec.image.startsWith(prefix) && object.spec.image.contains('/') == prefix.contains('/'))"
      messageExpression: "'the image must start with one of ' + variables.imagePrefixes.join(', ')"
    - expression: "object.spec.?timeoutSeconds.orValue(0) <= variables.maxTimeoutSeconds"
      messageExpression: "'timeoutSeconds may be at most ' + string(variables.maxTimeoutSeconds)"
    # This also refuses any resource that is not listed, such as a GPU.
    - expression: >-
        variables.asked.all(amounts, amounts.all(name,
          name in variables.maxResources && quantity(string(amounts[name])).compareTo(quantity(variables.maxResources[name])) <= 0))
      messageExpression: "'resources may be at most ' + variables.maxResources.map(name, name + ' ' + variables.maxResources[name]).join(', ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: commandrun-caps
spec:
  policyName: commandrun-caps
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {example.com/capped: "true"}
