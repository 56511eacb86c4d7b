# Takes one room. A backend posts this for each match; by hand it is:
#   kubectl create -f allocation.yaml -o yaml
apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
spec:
  # A relay that is in use comes first, and of those the fullest, so that the others can run empty.
  selectors:
    - gameServerState: Allocated
      matchLabels:
        agones.dev/fleet: lockstep
        lockstep-open: "yes"
      counters:
        rooms:
          minAvailable: 1
    - gameServerState: Ready
      matchLabels:
        agones.dev/fleet: lockstep
      counters:
        rooms:
          minAvailable: 1
  priorities:
    - type: Counter
      key: rooms
      order: Ascending
  counters:
    rooms:
      action: Increment
      amount: 1
  # A relay that has run empty and was kept after all is open again.
  metadata:
    labels:
      lockstep-open: "yes"
