# Keeps 100 rooms free, on 2 to 50 relays of 200 rooms each.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: lockstep
spec:
  fleetName: lockstep
  policy:
    type: Counter
    counter:
      key: rooms
      bufferSize: 100
      minCapacity: 400
      maxCapacity: 10000
