{{- if dig "createdBy" "enforce" true .Values.AsMap }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "created-by") | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [commandrun.dev], apiVersions: ["*"], resources: [commandruns], operations: [CREATE, UPDATE]}
  variables:
    - name: creator
      expression: object.metadata.?annotations[?'commandrun.dev/created-by']
    {{- /* A backup tool recreates others' runs. Whoever may write results can forge history in any case. */}}
    - name: isRestore
      expression: >-
        (request.userInfo.username.startsWith('system:serviceaccount:') || object.metadata.?labels[?'velero.io/restore-name'].hasValue()) &&
        authorizer.requestResource.subresource('status').check('update').allowed()
  validations:
    - expression: >-
        oldObject != null || !variables.creator.hasValue() || variables.creator.value() == request.userInfo.username || variables.isRestore
      messageExpression: >-
        'the annotation commandrun.dev/created-by must be your own user name, ' + request.userInfo.username + ': correct it, or leave it out'
    - expression: oldObject == null || variables.creator == oldObject.metadata.?annotations[?'commandrun.dev/created-by']
      message: the annotation commandrun.dev/created-by cannot be added, changed or removed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "created-by") | nindent 2 }}
spec:
  policyName: {{ include "commandrun.name" . }}-created-by
  validationActions: [Deny]
{{- end }}
