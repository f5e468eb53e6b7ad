{{- $name := include "trunkline.name" . }}
{{- $host := include "trunkline.host" . | quote }}
{{- $routes := include "trunkline.routes" . | fromYaml }}
{{- if .Values.ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trunkline.labels" (list . "routes") | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - {hosts: [{{ $host }}], secretName: {{ . | quote }}}
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          {{- range $prefix, $service := $routes }}
          - path: {{ $prefix }}
            pathType: Prefix
            backend:
              service: {name: {{ $name }}-{{ $service }}, port: {name: http}}
          {{- end }}
{{- end }}
{{- if .Values.httpRoute.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trunkline.labels" (list . "routes") | nindent 4 }}
spec:
  parentRefs: {{ required "httpRoute.parentRefs must name a Gateway" (.Values.httpRoute.parentRefs | default nil) | toJson }}
  hostnames: [{{ $host }}]
  rules:
    {{- range $prefix, $service := $routes }}
    - matches:
        - path: {type: PathPrefix, value: {{ $prefix }}}
      backendRefs:
        - {name: {{ $name }}-{{ $service }}, port: 8080}
      # Streams and tunnels have no end, and the gateway times calls itself.
      timeouts: {request: 0s}
    {{- end }}
{{- end }}
