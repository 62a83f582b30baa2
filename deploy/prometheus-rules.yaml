# Alerts on what is particular to pintle. The usual ones for kube-apiserver work as they are.
groups:
  - name: pintle
    rules:
      - alert: PintleSlowDisk
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(pintle_store_sync_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Writes on {{ $labels.instance }} wait {{ $value | humanizeDuration }} for the disk, so leases may lapse.
      - alert: PintleStoreNearQuota
        expr: pintle_store_used_bytes / pintle_store_quota_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Objects take {{ $value | humanizePercentage }} of the quota of {{ $labels.instance }}.
      - alert: PintleStoreFull
        expr: pintle_store_used_bytes / pintle_store_quota_bytes > 0.98
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is about to refuse writes. Delete objects, or raise --quota-backend-bytes."
      - alert: PintleBackupOverdue
        expr: time() - pintle_backup_last_success_timestamp_seconds > 2 * pintle_backup_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has missed a backup. Its log says why."
      - alert: PintleCertificateExpiring
        expr: pintle_certificate_expiration_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate {{ $labels.subject }} of {{ $labels.source }} ends in {{ $value | humanizeDuration }}.
      - alert: PintleEncryptionNotReloaded
        expr: increase(apiserver_encryption_config_controller_automatic_reloads_total{status="failure"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new encryption configuration. Its log says why."
