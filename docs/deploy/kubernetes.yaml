# A fleet of relays, each on UDP port 7777 of its own node, and on port 7778 for browsers. First create the ticket
# secret, and a certificate that covers the nodes' names. The relays notice when that is renewed.
#   kubectl create secret generic lockstep-tickets --from-file=ticket.secret
#   kubectl create secret tls lockstep-tls --cert=fullchain.pem --key=privkey.pem
# Without browsers, leave out all that is named web or tls.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lockstep-config
data:
  config.toml: |
    preset = "action"

    [limits]
    max_sessions = 200
    max_history_bytes = 4194304
---
# Headless: all the players of a match must reach one relay, so nothing may balance them.
apiVersion: v1
kind: Service
metadata:
  name: lockstep
spec:
  clusterIP: None
  selector:
    app: lockstep
  ports:
    - name: admin
      port: 9090
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lockstep
spec:
  serviceName: lockstep
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: lockstep
  template:
    metadata:
      labels:
        app: lockstep
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # The drain, and then the time to flush replays.
      terminationGracePeriodSeconds: 620
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: relay
          # Built from the Dockerfile beside this file, and pushed to your registry.
          image: registry.example.com/lockstep-server:0.1.1
          env:
            - name: LOCKSTEP_CONFIG
              value: /etc/lockstep/config.toml
            - name: LOCKSTEP_ADMIN_LISTEN
              value: 0.0.0.0:9090
            - name: LOCKSTEP_DRAIN_TIMEOUT_SECS
              value: "600"
            - name: LOCKSTEP_REPLAY_DIR
              value: /data/replays
            - name: LOCKSTEP_TICKET_SECRET_FILE
              value: /run/tickets/ticket.secret
            - name: LOCKSTEP_WEB_LISTEN
              value: 0.0.0.0:7778
            - name: LOCKSTEP_WEB_CERT_FILE
              value: /run/tls/tls.crt
            - name: LOCKSTEP_WEB_KEY_FILE
              value: /run/tls/tls.key
            - name: LOCKSTEP_WEB_ORIGIN
              value: https://game.example.com
          ports:
            - name: game
              protocol: UDP
              containerPort: 7777
              hostPort: 7777
            - name: web-udp
              protocol: UDP
              containerPort: 7778
              hostPort: 7778
            - name: web-tcp
              protocol: TCP
              containerPort: 7778
              hostPort: 7778
            - name: admin
              containerPort: 9090
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 5
            timeoutSeconds: 3
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 2
            failureThreshold: 1
          # No CPU limit: throttling would stall every match at once.
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: config
              mountPath: /etc/lockstep
              readOnly: true
            - name: tickets
              mountPath: /run/tickets
              readOnly: true
            - name: tls
              mountPath: /run/tls
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: lockstep-config
        - name: tickets
          secret:
            secretName: lockstep-tickets
            defaultMode: 0440
        - name: tls
          secret:
            secretName: lockstep-tls
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lockstep
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: lockstep
