# Relays that Agones allocates rooms on; see docs/fleet.md. First create their secrets:
#   kubectl create secret generic lockstep-secrets \
#     --from-file=server.key --from-file=ticket.secret --from-file=result.secret
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: lockstep
spec:
  replicas: 2
  scheduling: Packed
  # A relay that an update has outdated, or that the fleet no longer needs, gets no new match. So it runs empty,
  # and can be removed.
  allocationOverflow:
    labels:
      lockstep-open: "no"
  template:
    metadata:
      labels:
        lockstep-open: "yes"
    spec:
      ports:
        - name: game
          portPolicy: Dynamic
          protocol: UDP
          containerPort: 7777
      counters:
        rooms:
          count: 0
          capacity: 200
      # Agones ends a relay that it has not heard from for 30 s, with all its matches.
      health:
        initialDelaySeconds: 10
        periodSeconds: 5
        failureThreshold: 6
      template:
        metadata:
          annotations:
            prometheus.io/scrape: "true"
            prometheus.io/port: "9090"
        spec:
          # The drain, and then the time to flush.
          terminationGracePeriodSeconds: 620
          enableServiceLinks: false
          securityContext:
            fsGroup: 65532
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: relay
              # Built from docs/deploy/Dockerfile, and pushed to your registry.
              image: registry.example.com/lockstep-server:0.1.1
              env:
                - name: LOCKSTEP_AGONES
                  value: "true"
                - name: LOCKSTEP_PRESET
                  value: action
                # Above the capacity, since a rematch briefly takes two sessions and the counter lags.
                - name: LOCKSTEP_LIMITS_MAX_SESSIONS
                  value: "250"
                - name: LOCKSTEP_LIMITS_MAX_HISTORY_BYTES
                  value: "4194304"
                - name: LOCKSTEP_ADMIN_LISTEN
                  value: 0.0.0.0:9090
                - name: LOCKSTEP_DRAIN_TIMEOUT_SECS
                  value: "600"
                - name: LOCKSTEP_KEY_FILE
                  value: /run/lockstep/server.key
                - name: LOCKSTEP_TICKET_SECRET_FILE
                  value: /run/lockstep/ticket.secret
                - name: LOCKSTEP_RESULT_SECRET_FILE
                  value: /run/lockstep/result.secret
                # Your backend's service.
                - name: LOCKSTEP_RESULT_URL
                  value: http://backend:8080/results
                - name: LOCKSTEP_RESULT_DIR
                  value: /data/results
              # No CPU limit: throttling would stall every match at once.
              resources:
                requests:
                  cpu: "1"
                  memory: 512Mi
                limits:
                  memory: 2Gi
              securityContext:
                runAsNonRoot: true
                runAsUser: 65532
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: data
                  mountPath: /data
                - name: secrets
                  mountPath: /run/lockstep
                  readOnly: true
          volumes:
            - name: data
              emptyDir: {}
            - name: secrets
              secret:
                secretName: lockstep-secrets
                defaultMode: 0440
