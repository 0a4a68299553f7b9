"""What `minitransformer finetune` does: LoRA on the replies in a user's chats.

Read it in this order: chats, template, turns, examples, replies, end_token, run.
"""
