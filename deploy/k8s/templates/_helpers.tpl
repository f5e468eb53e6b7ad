{{/* Short enough that every suffix fits in 63 characters. */}}
{{- define "trunkline.name" -}}
{{- ternary .Release.Name (print .Release.Name "-trunkline") (contains "trunkline" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "trunkline.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{- define "trunkline.host" -}}
{{ (urlParse .Values.publicUrl).hostname | lower }}
{{- end -}}

{{- define "trunkline.jobsNamespace" -}}
{{- $name := .Values.jobs.namespace | default (print (include "trunkline.name" .) "-jobs") -}}
{{- if eq $name .Release.Namespace -}}
{{- fail "jobs.namespace must not be the release's namespace: the jobs service could then read every key" -}}
{{- end -}}
{{ $name }}
{{- end -}}

{{- define "trunkline.release" -}}
app.kubernetes.io/name: trunkline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* These two take (list $ COMPONENT). */}}
{{- define "trunkline.selector" -}}
{{ include "trunkline.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "trunkline.labels" -}}
{{ include "trunkline.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* The enabled services with the defaults filled in. Read it with fromYaml. */}}
{{- define "trunkline.services" -}}
{{- range $name, $own := .Values.services }}
{{- $service := mergeOverwrite (deepCopy $.Values.defaults) $own }}
{{- if $service.enabled }}
{{ $name }}: {{ set $service "public" (has $name (list "gateway" "auth" "control" "relay")) | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Each public prefix of an enabled service. Read it with fromYaml. */}}
{{- define "trunkline.routes" -}}
/: gateway
/identity_: auth
/.well-known/oauth-authorization-server: auth
/.well-known/openid-configuration: auth
/api: control
/console: control
{{- if (include "trunkline.services" . | fromYaml).relay }}
/relay_: relay
{{- end }}
{{- end -}}

{{/* The egress rules of a job with no job.network, which are also the most that one with it can get. */}}
{{- define "trunkline.jobsEgress" -}}
{{- /* Only these ports, since a managed Kafka or PostgreSQL may have a public address. */ -}}
- ports: [{port: 80}, {port: 443}]
  to:
    - ipBlock:
        cidr: 0.0.0.0/0
        except: [0.0.0.0/8, 10.0.0.0/8, 100.64.0.0/10, 127.0.0.0/8, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12,
          192.0.0.0/24, 192.168.0.0/16, 198.18.0.0/15, 224.0.0.0/3]
{{- range .Values.jobs.egress }}
- {{ toJson . }}
{{- end }}
{{- end -}}
