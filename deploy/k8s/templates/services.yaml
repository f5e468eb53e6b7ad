{{- range $name, $service := include "trunkline.services" . | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "trunkline.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trunkline.labels" (list $ $name) | nindent 4 }}
spec:
  selector: {{- include "trunkline.selector" (list $ $name) | nindent 4 }}
  ports:
    {{- if $service.public }}
    - {name: http, port: 8080, targetPort: http}
    {{- end }}
    - {name: admin, port: 9090, targetPort: admin}
{{- end }}
