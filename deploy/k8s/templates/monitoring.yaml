{{- $name := include "trunkline.name" . }}
{{- $labels := merge (include "trunkline.labels" (list . "monitoring") | fromYaml) .Values.monitoring.labels }}
{{- $scope := printf "namespace='%s',service=~'%s-[a-z]+'" .Release.Namespace $name }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "trunkline.release" . | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics}
{{- end }}
{{- if .Values.monitoring.alerts }}
{{- $absent := list }}
{{- range $service, $_ := include "trunkline.services" . | fromYaml }}
{{- $absent = append $absent (printf "absent(up{namespace='%s',service='%s-%s'})" $.Release.Namespace $name $service) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "SCOPE" $scope | replace "ABSENT" (join " or " $absent) | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $panels := list }}
{{- range $index, $panel := .Files.Get "files/panels.yaml" | replace "SCOPE" $scope | fromYamlArray }}
{{- $panels = append $panels (dict
  "id" (add1 $index)
  "type" "timeseries"
  "title" $panel.title
  "datasource" (dict "type" "prometheus" "uid" "${datasource}")
  "gridPos" (dict "w" 12 "h" 8 "x" (mul 12 (mod $index 2)) "y" (mul 8 (div $index 2)))
  "fieldConfig" (dict "defaults" (dict "unit" $panel.unit) "overrides" list)
  "targets" (list (dict "refId" "A" "expr" $panel.expr "legendFormat" $panel.legend))
) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  {{ $name }}.json: {{ dict
    "title" (printf "Trunkline (%s/%s)" .Release.Namespace .Release.Name)
    "uid" (print .Release.Namespace "/" $name | sha256sum | trunc 20)
    "schemaVersion" 39
    "time" (dict "from" "now-3h" "to" "now")
    "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus")))
    "panels" $panels
    | toJson | quote }}
{{- end }}
