apiVersion: v1
kind: Secret
metadata:
  name: store
stringData:
  password: change-me-before-use # or a reference, such as secret://env/STORE_PASSWORD
---
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  selector: {app: store}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
spec:
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: [--requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: store, key: password}
          readinessProbe:
            tcpSocket: {port: 6379}
