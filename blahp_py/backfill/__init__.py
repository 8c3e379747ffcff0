"""What admins steer a gateway with: the file of orders, pools and standby. `gateway` carries out what they decide."""
