{{- if .Values.networkPolicy.enabled }}
{{- $services := include "trunkline.services" . | fromYaml }}
{{- range $name, $service := $services }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "trunkline.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trunkline.labels" (list $ $name) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "trunkline.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9090}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- if $service.public }}
    - ports: [{port: 8080}]
      {{- with $.Values.networkPolicy.publicFrom }}
      from:
        {{- range . }}
        - {{ toJson . }}
        {{- end }}
        - podSelector:
            matchLabels: {{- include "trunkline.release" $ | nindent 14 }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ include "trunkline.jobsNamespace" $ | quote }}}
      {{- end }}
    {{- else if eq $name "jobs" }}
    - ports: [{port: 8080}]
      from:
        - podSelector:
            matchLabels: {{- include "trunkline.selector" (list $ "relay") | nindent 14 }}
    {{- end }}
{{- end }}
{{- if $services.jobs }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "trunkline.name" . }}-job
  namespace: {{ include "trunkline.jobsNamespace" . | quote }}
  labels: {{- include "trunkline.labels" (list . "job") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: trunkline-job}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
    - ports: [{port: 8080}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "trunkline.release" . | nindent 14 }}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [gateway, auth, control, relay]}
    # Only these ports, since a managed Kafka or PostgreSQL may have a public address.
    - ports: [{port: 80}, {port: 443}]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
    {{- range .Values.jobs.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
