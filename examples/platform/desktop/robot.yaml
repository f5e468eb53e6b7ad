processes:
  ledger:
    command: [python3, enter_payment.py]
